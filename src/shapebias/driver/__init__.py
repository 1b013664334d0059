"""What the Snakefile calls, and a study's status and plan. Nothing here may import torch."""
