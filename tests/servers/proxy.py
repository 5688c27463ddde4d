import contextlib
import queue
import socket
import threading
import time


class Proxy:
    """A loopback TCP proxy that delays, holds or cuts the traffic to a local port.

    `delay` holds back what the server sends, and `upstream_delay` what the client sends. While `flowing`
    is cleared nothing reaches the client. `cut_on` drops every connection when a client sends those bytes.
    """

    def __init__(self, server_port, delay=0.0):
        self.server_port = server_port
        self.delay = delay
        self.upstream_delay = 0.0
        self.cut_on = None
        self.refusing = False
        self.flowing = threading.Event()
        self.flowing.set()
        self._sockets = []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        sockets, self._sockets = self._sockets, []
        for each in sockets:
            _close(each)

    def close(self):
        _close(self._listener)
        self.flowing.set()
        self.cut()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                try:
                    if self.refusing:
                        raise ConnectionRefusedError
                    server = socket.create_connection(("127.0.0.1", self.server_port))
                except OSError:
                    _close(client)
                    continue
                # Before `cut` can close them, since an error here would end all accepting.
                for each in (client, server):
                    each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._sockets += [client, server]
                for reader, writer in ((client, server), (server, client)):
                    line = (queue.SimpleQueue(), reader is client)
                    threading.Thread(target=self._read, args=(reader, *line), daemon=True).start()
                    threading.Thread(target=self._write, args=(writer, *line), daemon=True).start()

    def _read(self, reader, pending, upstream):
        with contextlib.suppress(OSError):
            while data := reader.recv(1 << 16):
                if upstream and self.cut_on and self.cut_on in data:
                    self.cut()
                    break
                pending.put((time.monotonic() + (self.upstream_delay if upstream else self.delay), data))
        pending.put(None)

    def _write(self, writer, pending, upstream):
        with contextlib.suppress(OSError):
            for due, data in iter(pending.get, None):
                time.sleep(max(0, due - time.monotonic()))
                if not upstream:
                    self.flowing.wait()
                writer.sendall(data)
        _close(writer)


def _close(connection):
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
    connection.close()
