"""Type a reactor's two equations, and hold it at a steady state that is unstable."""

from sdre_id import Boundary, Grid, Library, SDREController, problems, simulate

library = Library.from_equations(
    """
    r = Da*c*exp(g*(1 - 400/T))
    c_t = c_xx/5 - c_x - r
    T_t = T_xx/5 - T_x + 200*r - 2.5*(T - 400 - jacket)
    """,
    grid=Grid((0, 1), points=31),
    boundary={
        "c": (Boundary("robin", transfer=5, value=1), "neumann"),
        "T": (Boundary("robin", transfer=5, value=400), "neumann"),
    },
    inputs=["jacket"],
)
problem = problems.tubular_reactor().replace(library=library).black_box()
free, known = simulate(problem), simulate(problem, SDREController.from_problem(problem))

print(library, free, known, sep="\n")
print(f"The hot spot reaches {free['T'].max():.0f} K alone, and {known['T'].max():.0f} K here.")
free.plot(known, path="tubular_reactor.png")
print("The figure is in tubular_reactor.png")
