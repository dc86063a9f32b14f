"""Tests that today's code keeps every promise that a released version made."""
