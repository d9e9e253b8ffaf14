import pirlite as pl


class Interpreting(pl.Engine):
    """Runs its regions on the reference kernels, and supports the ops that `wants` likes."""

    min_region_size = 1

    def __init__(self, wants, name="interpreting"):
        self.wants, self.name, self.regions, self.released = wants, name, [], []

    def supports(self, op):
        return self.wants(op.name.removeprefix("pd_op."))

    def build(self, region):
        self.regions.append(region)
        run = pl.compile(region.program, opt=0)
        return lambda inputs: list(run(dict(zip(region.input_names, inputs, strict=True))).values())

    def release(self, execute):
        self.released.append(execute)


def taking(names, name="interpreting"):
    return Interpreting(names.split().__contains__, name)
