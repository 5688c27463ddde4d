"""A source, its targets, and the schedule that compares and repairs them."""
