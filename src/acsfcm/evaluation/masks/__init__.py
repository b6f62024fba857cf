"""From the values that a mask stores to the classes that they stand for."""
