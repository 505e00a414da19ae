"""What seedswarm itself costs."""
