"""Finding the Python that has each framework."""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from riceleaf_tools.util import frameworks
from riceleaf_tools.util.errors import UserError, install, require

GAN_ENVIRONMENTS = ("gan", "riceleaf-gan")  # As install.py and conda name them.


def gan_python(given: str | None) -> str:
    if given:
        if not (found := shutil.which(given)):
            raise UserError(f"{given}: no such Python (from --gan-python or RICELEAF_GAN_PYTHON)")
        return str(Path(found).absolute())
    if find_spec("torch"):
        return sys.executable
    program = Path(sys.executable).relative_to(sys.prefix) if sys.executable.startswith(sys.prefix) else "bin/python"
    for name in GAN_ENVIRONMENTS:
        if (beside := Path(sys.prefix).parent / name / program).exists():
            return str(beside)
    raise UserError(
        "the GAN needs PyTorch. Run `python install.py`, or name its Python with --gan-python, or else here: "
        + install("gan")
    )


def gpus(python: str) -> list[str]:
    """As CUDA_VISIBLE_DEVICES names them. It also proves that `python` can run the GAN, before anything long starts."""
    probe = "import gan_torch.training.job; print(gan_torch.devices.gpu_count())"
    result = subprocess.run([python, "-P", "-c", probe], capture_output=True, text=True, check=False)
    if result.returncode:
        cause = (result.stderr.strip().splitlines() or ["it failed"])[-1]
        raise UserError(f"{python}: cannot run the GAN ({cause}). {install('gan')}")
    count = int(result.stdout)
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",")[:count] if visible else list(map(str, range(count)))


def move_to_gan_environment(given: str | None) -> None:
    """Hand the present command over to the GAN's Python, unless this is it."""
    if os.environ.pop("RICELEAF_MOVED", "") or (python := gan_python(given)) == sys.executable:
        require("torch", "gan")
        return frameworks.load("torch")
    command = [python, "-P", "-m", "riceleaf", *sys.argv[1:]]
    os.environ["RICELEAF_MOVED"] = "1"
    if os.name == "posix":
        os.execv(python, command)
    sys.exit(subprocess.call(command))
