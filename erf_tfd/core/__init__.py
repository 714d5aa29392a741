"""Constants, plain records and input limits that every layer shares. Nothing here does I/O."""
