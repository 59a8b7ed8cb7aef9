"""A simulator of Torque 6.1 and Maui 3.3, for the lab. See docs/lab.md."""
