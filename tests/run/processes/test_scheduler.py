from glmmbench.run.processes.scheduler import Wait, side_by_side

WAIT = Wait(lambda seconds: None)


def test_a_waiting_stream_holds_up_no_other_and_all_are_closed():
    closed = []

    def stream(name, items):
        try:
            yield from items
        finally:
            closed.append(name)

    results = side_by_side([stream("stuck", iter(lambda: WAIT, None)), stream("busy", [WAIT, 1, WAIT, 2, 3])])
    assert [next(results), next(results)] == [1, 2]
    assert closed == []
    results.close()
    assert sorted(closed) == ["busy", "stuck"]
