"""trainctl is a program, not a library. This package holds it, its launcher, and `trainctl.export_model`."""
