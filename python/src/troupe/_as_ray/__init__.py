"""What makes Troupe answer to Ray's name: `troupe-as-ray`, the `ray` command, and under site/ the `ray` package."""
