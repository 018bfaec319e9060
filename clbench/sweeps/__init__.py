"""Many runs from one description, on this machine or through Slurm."""
