from surehand_ros.chores import Chores


def times_done(leisure, moments=range(100)):
    chores, done = Chores(patience=3), []
    chores.add(lambda: done.append(now), 10, 0)
    for now in moments:
        chores.run(now, leisure(now))
    return done


def test_a_chore_waits_for_leisure_and_keeps_its_rate():
    assert times_done(lambda now: now % 3 == 0) == [12, 21, 30, 42, 51, 60, 72, 81, 90]


def test_a_node_that_serves_no_ticks_still_does_its_chores():
    assert times_done(lambda now: False) == list(range(13, 100, 10))


def test_periods_that_were_slept_through_are_not_made_up():
    assert times_done(lambda now: True, range(75, 100)) == [75, 85, 95]
