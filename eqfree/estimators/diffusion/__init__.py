"""Reading a diffusion from bursts, and telling when there is none."""
