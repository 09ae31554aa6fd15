"""The URDF that Pinocchio, PyBullet and RViz share."""

from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from xml.etree import ElementTree

from surehand.robot.limits import robot_spec
from surehand.settings import RobotName


@cache
def urdf(robot: RobotName, mesh_prefix: str = "", visuals: bool = True) -> str:
    """The installed URDF, with our limits and absolute mesh paths. RViz wants the prefix `file://`."""
    spec = robot_spec(robot)
    path = Path(str(distribution(spec.package).locate_file(spec.urdf))).resolve()
    root = ElementTree.parse(path).getroot()
    for mesh in root.iter("mesh"):
        inside = mesh.attrib["filename"].partition("meshes/")[2]
        meshes = next(folder / "meshes" for folder in path.parents if (folder / "meshes").is_dir())
        mesh.set("filename", f"{mesh_prefix}{meshes / inside}")
    for index, (lower, upper) in enumerate(zip(spec.lower, spec.upper, strict=True), start=1):
        for limit in root.findall(f"joint[@name='{robot}_joint{index}']/limit"):
            limit.attrib.update(lower=str(lower), upper=str(upper))
    unused = {"base"} | {link.attrib["name"] for link in root.findall("link") if "accelerometer" in link.attrib["name"]}
    for joint in root.findall("joint"):
        if any(end.get("link") in unused for end in joint):
            root.remove(joint)
    for link in root.findall("link"):
        if link.attrib["name"] in unused:
            root.remove(link)
        for visual in [] if visuals else link.findall("visual"):
            link.remove(visual)
    ElementTree.indent(root)  # PyBullet cannot parse a URDF on one line
    return ElementTree.tostring(root, encoding="unicode")
