"""Find drift between databases, repair it within limits, and prove the repair."""
