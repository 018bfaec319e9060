"""The classic class-incremental scenarios, on torchvision's data sets."""
