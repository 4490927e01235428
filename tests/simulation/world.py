"""Virtual time. Each thread of each simulated process is a greenlet, which runs until it sleeps."""

import heapq
import itertools

from greenlet import GreenletExit, getcurrent, greenlet

# Shorter sleeps are lengthened to this, which spares most of the polling.
TICK = 0.5


class Dead(BaseException):
    """Raised in a process that was killed, or whose host lost power, at whatever it tries next."""


class World:
    def __init__(self):
        self.now = 0.0
        self.queue = []
        self.order = itertools.count()
        self.scheduler = getcurrent()

    def after(self, seconds, action):
        heapq.heappush(self.queue, (self.now + seconds, next(self.order), action))

    def spawn(self, work):
        def run():
            try:
                work()
            except (Dead, GreenletExit):
                return

        self.after(0, greenlet(run, self.scheduler).switch)

    def sleep(self, seconds):
        self.after(max(seconds, TICK), getcurrent().switch)
        self.scheduler.switch()

    def pause(self, wakers):
        """Sleep until someone calls what is left in `wakers`. Only the first call counts."""
        thread, woken = getcurrent(), []

        def wake():
            if not woken:
                woken.append(True)
                self.after(0, thread.switch)

        for each in wakers:
            each.append(wake)
        self.scheduler.switch()

    def skip(self, seconds):
        """Jump over a quiet time, as if everything had slept so much longer."""
        self.now += seconds
        self.queue = [(due + seconds, order, action) for due, order, action in self.queue]

    def run(self, seconds, until=lambda: False):
        """Let time pass, and say whether the condition came to hold."""
        end = self.now + seconds
        while not until():
            if not self.queue or self.queue[0][0] > end:
                self.now = end
                return False
            self.now, _, action = heapq.heappop(self.queue)
            action()
        return True


def wake_all(wakers):
    while wakers:
        wakers.pop()()
