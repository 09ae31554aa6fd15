"""The gate's scene on the graph: `scene/update`, the filtered cloud, and the topics that the other nodes follow."""

import time

import numpy as np
from surehand_msgs import msg
from surehand_msgs.srv import UpdateScene

from surehand.errors import ErrorCode, InputError
from surehand.safety.gate import Gate
from surehand.scene.layout import Layout
from surehand.scene.world import World
from surehand_ros import topics
from surehand_ros.frames import Frames
from surehand_ros.requests import answering
from surehand_ros.scene_messages import read_obstacles, read_voxels, voxels_message
from surehand_ros.stage import Stage

PLANNER_WAIT, DRIVER_WAIT = 0.5, 5.0  # s


class SceneService:
    def __init__(self, node: Stage, gate: Gate) -> None:
        self.planner_revision = 0
        self.settled = False  # whether the driver has said what scene an earlier gate left, if any
        self._node, self._gate, self._scene = node, gate, gate.scene
        self._frames = Frames(node, node.arm.base_frame)
        self._shared: World | None = None
        self._updates_begun = self._updates_done = 0
        self._world = node.create_publisher(msg.Scene, topics.SCENE, topics.LATCHED)
        self._voxels = node.create_publisher(msg.Voxels, topics.VOXELS, topics.LATCHED)
        node.create_subscription(msg.Voxels, topics.FILTERED_CLOUD, self._on_voxels, topics.LATCHED)
        node.create_service(UpdateScene, "scene/update", self._on_update, callback_group=node.waiting)
        node.on_world(topics.KEPT_SCENE, self._scene.prepare, self._restore)

    def share(self) -> None:
        """Publish the scene if it has changed."""
        if (world := self._scene.world) is not self._shared:
            self._shared = world
            self._node.worker.submit(self._publish, world)

    def _publish(self, world: World) -> None:
        self._world.publish(self._node.stamped(msg.Scene(revision=world.revision, world=world.model_dump_json())))

    async def until_the_planner_has_it(self) -> None:
        """So that a goal sent straight after an answer is checked against the new scene."""
        revision, deadline = self._scene.world.revision, time.monotonic() + PLANNER_WAIT
        await self._node.until(lambda: self.planner_revision >= revision or time.monotonic() > deadline)

    def _restore(self, layout: Layout) -> None:
        if layout.world.revision and not self.settled:
            self._scene.restore(layout)
        self.settled = True

    def _on_voxels(self, message: msg.Voxels) -> None:
        self._scene.set_cloud(read_voxels(message), time.monotonic())
        self._voxels.publish(message)

    async def _on_update(self, request: UpdateScene.Request, response: UpdateScene.Response) -> UpdateScene.Response:
        """Updates apply in the order in which they came. Their answers do not hold up the next."""
        turn, self._updates_begun = self._updates_begun, self._updates_begun + 1
        gate, on_arrival, deadline = self._gate, self._gate.state, time.monotonic() + DRIVER_WAIT
        await self._node.until(lambda: self._updates_done == turn and (bool(gate.state) or time.monotonic() > deadline))
        now = gate.time_of(on_arrival or gate.state)  # a new gate learns the arm's time from its first state
        with answering(response):
            response.revision = await self._apply(request, now)
        self._updates_done += 1
        await self.until_the_planner_has_it()
        return response

    async def _apply(self, request: UpdateScene.Request, now: float) -> int:
        scene = self._scene

        def edited() -> tuple[World, Layout]:
            world, obstacles = scene.world, read_obstacles(self._frames, request.obstacles)
            after = world.edited(now, obstacles, request.remove, request.allow, request.disallow)
            return world, scene.prepare(after.promised_by(request.source, request.lifetime > 0))

        if not self.settled:
            raise InputError("the driver, which keeps the scene, has not been heard yet", ErrorCode.NOT_READY)
        scene.check_promise(request.source, request.lifetime)
        before, layout = await self._node.off_tick(edited)
        while before is not scene.world:  # a grasp came in between
            before, layout = await self._node.off_tick(edited)
        if request.drop_cloud:
            scene.drop_cloud()
            self._voxels.publish(self._node.stamped(voxels_message(np.empty((0, 6)))))
        scene.install(layout)
        scene.promise(request.source, request.lifetime, time.monotonic())
        return layout.world.revision
