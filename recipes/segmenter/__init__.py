"""How the included leaf and symptom segmenter is made, in the GAN's environment:

python -m recipes.segmenter.leaf_probe DATA WORK
python -m recipes.segmenter.prepare DATA WORK
python -m recipes.segmenter.training WORK WORK/trained.safetensors --seconds 170
python -m recipes.segmenter.export WORK WORK/trained.safetensors segmenter.onnx
"""
