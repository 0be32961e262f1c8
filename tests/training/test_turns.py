import threading
import time
from contextlib import closing

from engine.training.turns import Turns


def test_others_take_no_step_while_one_is_alone_and_go_on_afterwards():
    steps, stepped, finish = [], threading.Event(), threading.Event()

    def train():
        with closing(Turns("test", lambda: None)) as turns:
            while not finish.is_set():
                turns.give_way()
                time.sleep(0.002)
                steps.append(1)
                stepped.set()

    other = threading.Thread(target=train)
    other.start()
    stepped.wait()
    with closing(Turns("test", lambda: None)) as turns, turns.alone():
        before = len(steps)
        stepped.clear()
        time.sleep(0.05)
        during = len(steps) - before
    went_on = stepped.wait(30)
    finish.set()
    other.join()
    assert during == 0
    assert went_on
