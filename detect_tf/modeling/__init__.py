"""The networks: backbones, SSD, Faster R-CNN and their shared parts."""
