"""The settings as ROS parameters."""

from collections.abc import Callable
from typing import Any

from annotated_types import Ge, Gt, Le
from pydantic.fields import FieldInfo
from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor, SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter

from surehand.schema import unknown
from surehand.settings import Settings, flatten

ROS_OWN = ("use_sim_time", "start_type_description_service")


def declare_settings(node: Node, is_live: Callable[[str, Settings], bool]) -> Settings:
    """Check the node's overrides, and declare every setting. Those that are not live are read-only."""
    given = {name: each.value for name, each in node.get_parameters_by_prefix("").items() if name not in ROS_OWN}
    settings = Settings().override(given)
    for name in given:
        node.undeclare_parameter(name)
    declarations = [
        (name, list(value) if isinstance(value, tuple) else value, _describe(value, field, is_live(name, settings)))
        for name, value, field in flatten(settings)
    ]
    node.declare_parameters("", declarations, ignore_override=True)
    known = [*(name for name, _, _ in declarations), *ROS_OWN]

    def refuse_unknown(parameters: list[Parameter]) -> SetParametersResult:
        """The node allows undeclared names only so that this can offer the nearest one."""
        causes = [unknown("setting", each.name, known) for each in parameters if each.name not in known]
        return SetParametersResult(successful=not causes, reason="; ".join(causes))

    node.add_on_set_parameters_callback(refuse_unknown)
    return settings


def _describe(value: Any, field: FieldInfo, live: bool) -> ParameterDescriptor:
    # The settings check a live value's type themselves, and take 5 for 5.0.
    descriptor = ParameterDescriptor(description=field.description, read_only=not live, dynamic_typing=live)
    lows = [limit.ge if isinstance(limit, Ge) else limit.gt for limit in field.metadata if isinstance(limit, Ge | Gt)]
    for low, high in zip(lows, (limit.le for limit in field.metadata if isinstance(limit, Le)), strict=False):
        if isinstance(value, float):
            descriptor.floating_point_range = [FloatingPointRange(from_value=1.0 * low, to_value=1.0 * high)]  # type: ignore[operator]
        else:
            descriptor.integer_range = [IntegerRange(from_value=low, to_value=high, step=1)]
    return descriptor
