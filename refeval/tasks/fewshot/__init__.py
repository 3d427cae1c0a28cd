"""Few-shot segmentation: episodes of one class against everything else."""
