"""An indexed max-priority queue of states, for compiled code."""

from typing import NamedTuple

import numpy as np

from tasklib_envs.arrays import Array
from tasklib_envs.compiled import as_int, record


@record
class PriorityQueue(NamedTuple):
    """A binary max-heap that supports raising the priority of a queued state.

    Attributes:
        heap: `[n_states + 1]`, the queued states at the heap indices 1 to `length[0]`.
        priorities: `[n_states + 1]`, by heap index.
        heap_indices: `[n_states]`, the heap index of each state, or 0 if it is not queued.
        length: `[1]`, the number of queued states.
    """

    heap: Array
    priorities: Array
    heap_indices: Array
    length: Array

    def put(self, state: int, priority: float) -> None:
        """Insert `state`, or raise its priority to `priority` if it is queued with a lower one."""
        index = np.uint32(self.heap_indices[state])
        if index == 0:
            self.length[0] += 1
            index = np.uint32(self.length[0])
        elif priority <= self.priorities[index]:
            return
        while index > 1 and self.priorities[np.uint32(index >> 1)] < priority:
            parent = np.uint32(index >> 1)
            self.set_heap_entry(index, as_int(self.heap[parent]), self.priorities[parent])
            index = parent
        self.set_heap_entry(index, state, priority)

    def pop(self) -> int:
        """Remove and return the state with the highest priority. The queue must not be empty."""
        top_state, length = self.heap[1], self.length[0]
        last_state, priority = as_int(self.heap[length]), self.priorities[length]
        index = np.uint32(1)
        while 2 * index < length:
            child = np.uint32(2 * index)
            child = np.uint32(child + (self.priorities[np.uint32(child + 1)] > self.priorities[child]))
            if self.priorities[child] <= priority:
                break
            self.set_heap_entry(index, as_int(self.heap[child]), self.priorities[child])
            index = child
        self.set_heap_entry(index, last_state, priority)
        self.heap_indices[top_state], self.length[0] = 0, length - 1
        return as_int(top_state)

    def clear(self) -> None:
        for index in range(1, self.length[0] + 1):
            self.heap_indices[self.heap[index]] = 0
        self.length[0] = 0

    def set_heap_entry(self, index: np.uint32, state: int, priority: float) -> None:
        self.heap[index], self.priorities[index], self.heap_indices[state] = state, priority, index

    def _is_valid(self) -> bool:
        queued = self.heap[1 : int(self.length[0]) + 1]
        if (
            not len(queued) == self.length[0] == np.count_nonzero(self.heap_indices)
            or (queued >= len(self.heap_indices)).any()
        ):
            return False
        return np.array_equal(self.heap_indices[queued], np.arange(1, len(queued) + 1))


def create_queue(n_states: int) -> PriorityQueue:
    capacity = n_states + 1
    return PriorityQueue(
        np.zeros(capacity, np.uint32), np.zeros(capacity), np.zeros(n_states, np.uint32), np.zeros(1, np.uint32)
    )
