"""What any layer may need of the process: threads, workers, progress and encodings."""
