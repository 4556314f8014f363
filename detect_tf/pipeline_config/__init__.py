"""The Object Detection API's `pipeline.config`, from text to typed settings."""
