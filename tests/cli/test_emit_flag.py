import pirlite as pl
from tests.support import program_of

PROGRAM = program_of(lambda b, x: b.exp(b.sin(x)), x=[8])


def test_opt_prints_the_kernels_after_the_passes(command):
    text = str(PROGRAM)
    assert command("opt - --emit c", text)[1].startswith("// 2 kernels")
    status, code, report = command("opt - --emit c --passes fuse --stats", text)
    assert (status, code) == (0, pl.emit(pl.parse(text), "c", "fuse"))
    assert code.startswith("// 1 kernel\n")
    assert "+1 fusion_group" in report
    assert "define " in command("opt - --emit llvm --passes default", text)[1]
    assert "no --output beside" in command("opt - --emit asm --output a.mlir", text)[2]
