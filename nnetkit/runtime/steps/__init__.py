"""The step loop: runs one compiled step again and again, for recurrences over whole batches."""
