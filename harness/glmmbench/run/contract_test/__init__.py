"""What `glmmbench check-method` does."""
