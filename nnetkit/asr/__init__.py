"""Speech recognition: from a model's folder and audio to words."""
