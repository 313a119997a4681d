"""What the tests stand on: generated images, a small experiment, and servers of their own."""
