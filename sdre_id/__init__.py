"""Control a nonlinear system with SDRE feedback while learning its equation."""
