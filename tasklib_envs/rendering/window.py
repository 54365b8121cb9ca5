"""The window of the "human" render mode."""

import os

from tasklib_envs.arrays import Array

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")


class Window:
    def __init__(self, frames_per_second: int) -> None:
        import pygame

        self._frames_per_second, self._clock = frames_per_second, pygame.time.Clock()

    def show(self, frame: Array) -> None:
        import pygame

        pygame.display.init()
        height, width, _ = frame.shape
        screen = pygame.display.get_surface()
        if screen is None or screen.get_size() != (width, height):
            screen = pygame.display.set_mode((width, height))
            pygame.display.set_caption("tasklib")
        screen.blit(pygame.surfarray.make_surface(frame.swapaxes(0, 1)), (0, 0))
        pygame.event.pump()
        pygame.display.flip()
        self._clock.tick(self._frames_per_second)

    def close(self) -> None:
        import pygame

        pygame.display.quit()
