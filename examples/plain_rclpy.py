"""Ask for a plan, then move, with nothing but rclpy and surehand_msgs. Start `surehand launch sim` first."""

import rclpy
from rclpy.action import ActionClient
from surehand_msgs.action import MoveTo
from surehand_msgs.msg import ErrorCode, Goal
from surehand_msgs.srv import Plan

rclpy.init()
node = rclpy.create_node("plain_client")


def result_of(future):
    rclpy.spin_until_future_complete(node, future)
    return future.result()


goal = Goal(kind=Goal.POSE)
goal.pose.header.frame_id = "panda_link0"
goal.pose.pose.position.x, goal.pose.pose.position.y, goal.pose.pose.position.z = 0.45, 0.2, 0.45
goal.pose.pose.orientation.x, goal.pose.pose.orientation.w = 1.0, 0.0

planner, mover = node.create_client(Plan, "planner/plan"), ActionClient(node, MoveTo, "planner/move_to")
planner.wait_for_service()
plan = result_of(planner.call_async(Plan.Request(goal=goal)))
print("first action:", plan.first_action.round(3), plan.error_msg)

mover.wait_for_server()
handle = result_of(mover.send_goal_async(MoveTo.Goal(goal=goal)))
result = result_of(handle.get_result_async()).result
if result.error_code != ErrorCode.SUCCESS:
    raise SystemExit(result.error_msg)
print(f"arrived within {result.position_error * 1000:.1f} mm")
rclpy.shutdown()
