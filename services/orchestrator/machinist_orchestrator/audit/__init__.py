"""Reading and verifying an export. It needs nothing but the bytes."""
