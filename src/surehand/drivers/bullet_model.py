"""The arm's URDF, loaded as PyBullet needs it."""

import tempfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pybullet as bullet

from surehand.robot.arm import Arm
from surehand.robot.description import urdf


def load_arm(arm: Arm, client: int) -> tuple[int, dict[str, int]]:
    """The arm's body, and its joints' numbers by name. The joint `payload` carries a link with no mass as yet."""
    root = ElementTree.fromstring(urdf(arm.name, visuals=False))
    for link in root.findall("link"):
        if link.find("inertial") is None:  # PyBullet would give it 1 kg
            link.append(ElementTree.fromstring(_inertial(0.0)))
    for joint in root.findall("joint"):
        for dynamics in joint.findall("dynamics"):
            joint.remove(dynamics)
    tool, tcp = arm.settings.tool, f"{arm.name}_hand_tcp"
    payload = np.add(tool.offset, arm.settings.sim.payload_centre).tolist()
    for name, mass, centre in (("load", tool.mass, tool.centre), ("payload", 0.0, payload)):
        root.append(ElementTree.fromstring(f'<link name="{name}">{_inertial(mass)}</link>'))
        origin = f'<origin xyz="{" ".join(map(str, centre))}"/>'
        ends = f'<parent link="{tcp}"/><child link="{name}"/>'
        root.append(ElementTree.fromstring(f'<joint name="{name}" type="fixed">{origin}{ends}</joint>'))
    ElementTree.indent(root)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "arm.urdf"
        ElementTree.ElementTree(root).write(path)
        flags = bullet.URDF_USE_INERTIA_FROM_FILE
        body = bullet.loadURDF(str(path), useFixedBase=True, flags=flags, physicsClientId=client)
    count = bullet.getNumJoints(body, client)
    bullet.changeDynamics(body, -1, linearDamping=0, angularDamping=0, physicsClientId=client)
    for number in range(count):
        bullet.changeDynamics(body, number, collisionMargin=0.0, physicsClientId=client)
    return body, {bullet.getJointInfo(body, number, client)[1].decode(): number for number in range(count)}


def _inertial(mass: float) -> str:
    inertia = " ".join(f'{axes}="0"' for axes in ("ixx", "ixy", "ixz", "iyy", "iyz", "izz"))
    return f'<inertial><origin xyz="0 0 0"/><mass value="{mass}"/><inertia {inertia}/></inertial>'
