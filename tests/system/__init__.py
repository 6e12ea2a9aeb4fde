"""Tests that run spindrift-switch and spindrift-rnic as a user does."""
