"""How the included leaf and symptom segmenter is made, in the GAN's environment:

python -m recipes.segmenter.leaf_probe DATA WORK
python -m recipes.segmenter.prepare DATA WORK
python -m recipes.segmenter.training WORK WORK/trained.safetensors --seconds 170
python -m recipes.segmenter.export WORK WORK/trained.safetensors segmenter.onnx

That time suits a GPU. The shipped weights were trained on a CPU, with `--count 9`: they are the mean of those after
1,700 steps at `--size 192`, and after 700 more at `--size 224 --rate 1.5e-3` with the first as start.safetensors.
"""
