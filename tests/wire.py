"""A TCP relay on loopback that can delay what it carries, cut it, or change where it leads."""

import asyncio
import contextlib
import random
import socket
import threading
import time


class Wire:
    """Each connection goes to one of `ports`. `swallow` cuts the first that sends those bytes."""

    def __init__(self, *ports, one_way_s=0, tls=None):
        self.ports, self.swallow, self.swallow_reply = list(ports), None, None
        self._delay_s, self._tls, self._writers = one_way_s, tls, set()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"

    def __enter__(self):
        started = threading.Event()
        self._thread = threading.Thread(target=asyncio.run, args=(self._serve(started),))
        self._thread.start()
        started.wait()
        return self

    def __exit__(self, *exception):
        self._loop.call_soon_threadsafe(self._ending.set)
        self._thread.join()

    def cut(self):
        self._loop.call_soon_threadsafe(self._abort, self._writers)

    async def _serve(self, started):
        self._loop, self._ending = asyncio.get_running_loop(), asyncio.Event()
        server = await asyncio.start_server(self._connect, sock=self._listener, ssl=self._tls)
        started.set()
        await self._ending.wait()
        server.close()
        while others := asyncio.all_tasks() - {asyncio.current_task()}:
            self._abort(self._writers)
            await asyncio.wait(others, timeout=0.05)

    async def _connect(self, reader, writer):
        pair, muted = {writer}, []
        with contextlib.suppress(OSError, IndexError):
            far_reader, far = await asyncio.open_connection("127.0.0.1", random.choice(self.ports))
            self._writers |= (pair := {writer, far})
            for each in pair:
                each.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            ways = (
                self._carry(reader, far, pair, muted, True),
                self._carry(far_reader, writer, pair, muted, False),
            )
            await asyncio.gather(*ways)
        self._abort(pair)
        self._writers -= pair

    async def _carry(self, reader, writer, pair, muted, is_up):
        sent = None
        with contextlib.suppress(OSError):
            while data := await reader.read(1 << 20):
                if self._is_lost(data, muted, is_up):
                    break
                if self._delay_s:
                    due = time.monotonic() + self._delay_s
                    sent = asyncio.create_task(self._later(sent, due, writer, data))
                else:
                    writer.write(data)
                    await writer.drain()
        if sent:
            await sent
        for each in pair:
            each.close()

    def _is_lost(self, data, muted, is_up):
        if is_up and self.swallow_reply and self.swallow_reply in data:
            self.swallow_reply = None
            muted.append(True)
        if self.swallow and self.swallow in data:
            self.swallow = None
            return True
        return muted and not is_up

    async def _later(self, earlier, due, writer, data):
        if earlier:
            await earlier
        await asyncio.sleep(due - time.monotonic())
        if not writer.is_closing():
            writer.write(data)

    def _abort(self, writers):
        for writer in list(writers):
            writer.transport.abort()
