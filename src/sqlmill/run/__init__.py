"""The scheduler and the materializations."""
