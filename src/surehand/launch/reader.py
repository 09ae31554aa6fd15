"""Reads the subset of ROS 2's XML launch format that Surehand's files use, and refuses the rest."""

import copy
import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from ruamel.yaml import YAML, YAMLError

from surehand.errors import InputError
from surehand.launch import workspace
from surehand.launch.substitutions import Substitution, parse
from surehand.schema import read_yaml, unknown


@dataclass(frozen=True)
class Process:
    """One program of a launch. `env` is its whole environment."""

    name: str
    argv: list[str]
    env: dict[str, str] = field(repr=False)


class Tag(NamedTuple):
    required: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    children: Mapping[str, "Tag"] = {}


_CONDITIONS = ("if", "unless")
_PROCESS_OPTIONS = ("output", "on_exit", *_CONDITIONS)
_ACTIONS = {
    "arg": Tag(("name",), ("default", "description"), {"choice": Tag(("value",))}),
    "let": Tag(("name", "value"), _CONDITIONS),
    "set_env": Tag(("name", "value"), _CONDITIONS),
    "set_parameter": Tag(("name", "value"), _CONDITIONS),
    "set_parameters_from_file": Tag(("filename",), _CONDITIONS),
    "include": Tag(("file",), _CONDITIONS, {"arg": Tag(("name", "value"))}),
    "node": Tag(("pkg", "exec", "namespace"), _PROCESS_OPTIONS),
    "executable": Tag(("name", "cmd"), _PROCESS_OPTIONS),
}
_ACTIONS["group"] = Tag((), _CONDITIONS, _ACTIONS)
_NAMESPACE = re.compile(r"/|(/[A-Za-z_][A-Za-z0-9_]*)+")


def read(path: Path, arguments: Mapping[str, str], environment: Mapping[str, str]) -> list[Process]:
    """The processes that a launch file starts. Substitutions are `var`, `dirname`, `equals` and `exec-in-pkg`."""
    scope = _Scope(path, dict(arguments), dict(environment))
    scope.include(path)
    for name in arguments:
        if name in scope.fixed:
            raise InputError(f"{path.name} sets {name!r} itself; leave it out")
        if name not in scope.declared:
            raise InputError(unknown("argument", name, scope.declared))
    if scope.problems:
        raise InputError("; ".join(dict.fromkeys(scope.problems)))
    return scope.processes


def _load(path: Path) -> Element:
    try:
        root = ElementTree.parse(path).getroot()
        _check(root, {"launch": Tag(children=_ACTIONS)})
    except (OSError, ElementTree.ParseError, InputError) as error:
        raise InputError(f"{path}: {error}") from None
    return root


def _check(element: Element, allowed: Mapping[str, Tag]) -> None:
    """Check the whole tree, so that a mistake cannot hide behind a condition."""
    if element.tag not in allowed:
        raise InputError(unknown("tag", element.tag, allowed))
    tag = allowed[element.tag]
    for name, text in element.attrib.items():
        if name not in tag.required + tag.optional:
            raise InputError(unknown(f"<{element.tag}> attribute", name, tag.required + tag.optional))
        for part in parse(text):
            _check_substitution(part)
    for name in tag.required:
        if name not in element.attrib:
            raise InputError(f"<{element.tag}> needs the attribute {name!r}")
    for child in element:
        _check(child, tag.children)


def _check_substitution(part: str | Substitution) -> None:
    if isinstance(part, str):
        return
    if part.name not in _SUBSTITUTIONS:
        raise InputError(unknown("substitution", part.name, _SUBSTITUTIONS))
    count, _ = _SUBSTITUTIONS[part.name]
    if len(part.arguments) != count:
        raise InputError(f"$({part.name}) takes {count} arguments, got {len(part.arguments)}")
    for argument in part.arguments:
        _check_substitution(argument)


@dataclass
class _Scope:
    """What the actions so far have set. A group gets its own variables and environment."""

    path: Path
    variables: dict[str, str]
    environment: dict[str, str]
    parameters: tuple[str, ...] = ()
    processes: list[Process] = field(default_factory=list)
    declared: list[str] = field(default_factory=list)
    fixed: set[str] = field(default_factory=set)
    # Held back, because a misspelt argument explains a missing one better.
    problems: list[str] = field(default_factory=list)

    def include(self, path: Path) -> None:
        outer, self.path = self.path, path
        self._run(_load(path))
        self.path = outer

    def variable(self, name: str) -> str:
        if name not in self.variables:
            raise InputError(f"{self.path}: {unknown('variable', name, self.variables)}")
        return self.variables[name]

    def _run(self, parent: Element) -> None:
        for action in parent:
            if self._holds(action.get("if", "true")) and not self._holds(action.get("unless", "false")):
                getattr(self, f"_do_{action.tag}")(action)

    def _holds(self, condition: str) -> bool:
        value = self._expand(condition).lower()
        if value not in ("true", "1", "false", "0"):
            self.problems.append(f"{condition} must be true or false, got {value!r}")
        return value in ("true", "1")

    def _expand(self, text: str) -> str:
        return "".join(map(self._evaluate, parse(text)))

    def _evaluate(self, part: str | Substitution) -> str:
        if isinstance(part, str):
            return part
        _, function = _SUBSTITUTIONS[part.name]
        return function(self, *map(self._evaluate, part.arguments))

    def _get(self, element: Element, attribute: str) -> str:
        return self._expand(element.attrib[attribute])

    def _do_arg(self, element: Element) -> None:
        name = element.attrib["name"]
        if name not in self.fixed and name not in self.declared:
            self.declared.append(name)
        if name not in self.variables:
            if "default" not in element.attrib:
                self.problems.append(f"{name}:= is required ({element.get('description', '').rstrip('.')})")
            self.variables[name] = self._expand(element.get("default", ""))
        choices = [choice.attrib["value"] for choice in element]
        if choices and self.variables[name] not in choices:
            raise InputError(unknown(f"{name} value", self.variables[name], choices))

    def _do_let(self, element: Element) -> None:
        name = self._get(element, "name")
        self.variables[name] = self._get(element, "value")
        if name not in self.declared:
            self.fixed.add(name)

    def _do_set_env(self, element: Element) -> None:
        self.environment[self._get(element, "name")] = self._get(element, "value")

    def _do_set_parameter(self, element: Element) -> None:
        name = self._get(element, "name")
        try:
            value = YAML(typ="safe", pure=True).load(self._get(element, "value"))
        except YAMLError:
            raise InputError(f"{name}: not a valid parameter value") from None
        self.parameters += ("-p", f"{name}:={value}")

    def _do_set_parameters_from_file(self, element: Element) -> None:
        path = Path(self._get(element, "filename")).resolve()
        content = read_yaml(path)
        if not (isinstance(content, dict) and _holds_parameters(content)):
            raise InputError(f"{path}: not a ROS parameter file; put the settings under `/**:` and `ros__parameters:`")
        self.parameters += ("--params-file", str(path))

    def _do_include(self, element: Element) -> None:
        for argument in element:
            self._do_let(argument)
        self.include(Path(self._get(element, "file")))

    def _do_group(self, element: Element) -> None:
        inner = copy.copy(self)
        inner.variables, inner.environment = dict(self.variables), dict(self.environment)
        inner._run(element)

    def _do_node(self, element: Element) -> None:
        name, namespace = self._get(element, "exec"), "/" + self._get(element, "namespace").strip("/")
        if not _NAMESPACE.fullmatch(namespace):
            raise InputError(f"namespace {namespace!r}: use letters, digits and _, and start no part with a digit")
        program = workspace.executable(self._get(element, "pkg"), name)
        self._add(name, [str(program), "--ros-args", "-r", f"__ns:={namespace}", *self.parameters])

    def _do_executable(self, element: Element) -> None:
        # Split before substituting, so that a value with spaces stays one word.
        argv = [""]
        for part in parse(element.attrib["cmd"].strip()):
            if isinstance(part, str) and part.isspace():
                argv.append("")
            else:
                argv[-1] += self._evaluate(part)
        self._add(self._get(element, "name"), argv)

    def _add(self, name: str, argv: list[str]) -> None:
        if Path(argv[0]).is_relative_to(workspace.INSTALL):
            # A script's first line cannot name an interpreter whose path has spaces.
            argv = [sys.executable, *argv]
        self.processes.append(Process(name, argv, dict(self.environment)))


def _holds_parameters(content: dict[str, object]) -> bool:
    """Whether every branch of node names ends in `ros__parameters`."""
    return bool(content) and all(
        isinstance(value, dict) and (key == "ros__parameters" or _holds_parameters(value))
        for key, value in content.items()
    )


_SUBSTITUTIONS: dict[str, tuple[int, Callable[..., str]]] = {
    "var": (1, _Scope.variable),
    "dirname": (0, lambda scope: str(scope.path.parent)),
    "equals": (2, lambda _, left, right: str(left == right).lower()),
    "exec-in-pkg": (2, lambda _, name, package: str(workspace.executable(package, name))),
}
