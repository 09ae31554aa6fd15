from pathlib import Path

from setuptools import find_packages, setup

PACKAGE = "surehand_ros"
NODES = ["driver", "state_estimator", "planner", "world_model", "safety_gate", "transforms", "recorder"]
VIEWERS = ["viewer", "window", "rviz"]

# launch/ and config/ are links to the repository's folders: colcon takes data files only from inside a package.
shared = [path for folder in ("launch", "config") for path in sorted(Path(folder).rglob("*")) if path.is_file()]

setup(
    name=PACKAGE,
    version="0.1.0",
    packages=find_packages(include=[f"{PACKAGE}*"]),
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{PACKAGE}"]),
        (f"share/{PACKAGE}", ["package.xml"]),
        *((f"share/{PACKAGE}/{path.parent}", [str(path)]) for path in shared),
    ],
    entry_points={
        "console_scripts": [
            *(f"{node} = {PACKAGE}.start:main" for node in NODES + VIEWERS),
            "rehearsal_arm = surehand.drivers.rehearsal:main",
        ]
    },
)
