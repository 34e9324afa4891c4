"""The launcher's work under Landlock: it stays outside, answers the filter's questions, and kills what is left."""

from __future__ import annotations

import _socket
import _thread
import errno
import os
import sys

from . import confine, kernel
from .connections import Connections
from .family import children, descendants, stat_fields
from .launcher import KILLED, become_command, fail, take_orders, wait_for
from .question import FILE_CALLS, GO_AHEAD, Question, change_file

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn

_SIGKILL = 9


def main(line_descriptor: int, orders_descriptor: int) -> NoReturn:
    line, orders = take_orders(line_descriptor, orders_descriptor)
    settings = orders["landlock"]
    confine.drop_capabilities()  # here too, since it acts for the command
    kernel.prctl(kernel.PR_SET_CHILD_SUBREAPER, 1)
    near, far = _socket.socketpair()
    command = os.fork()
    if not command:
        try:
            kernel.prctl(kernel.PR_SET_PDEATHSIG, _SIGKILL)
            confine.restrict_files(settings["abi"], settings["grants"], settings["sockets_in"])
            listener = confine.restrict_calls(orders["seccomp_call"], orders["filter"])
            far.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, listener.to_bytes(4, sys.byteorder))])
            os.close(listener)
        except OSError as error:
            fail(f"Landlock could not confine the command: {error.strerror}", 126)
        become_command(orders)
    try:
        far.close()
        for _, _, number in near.recvmsg(1, 64)[1]:
            _thread.start_new_thread(_answer_questions, (int.from_bytes(number, sys.byteorder), settings))
        code = wait_for(command, line)
    finally:
        if settings["ends_descendants"]:
            _kill_descendants()
    if code == KILLED:  # perhaps by the death of the supervisor, which would otherwise remove this
        import contextlib
        import shutil  # slower to load than all of the launcher

        with contextlib.suppress(RecursionError):
            shutil.rmtree(settings["tmp"], ignore_errors=True)
    os._exit(code)


def _answer_questions(listener: int, settings: dict[str, Any]) -> None:
    writable = [path for path, access in settings["grants"] if access == "write"]
    connections = Connections(settings["ports"], settings["sockets_in"], settings["borrows_sockets"])
    while True:
        try:
            question = Question(listener, settings["calls"])
        except (FileNotFoundError, InterruptedError):
            continue  # whoever asked was interrupted
        if question.call == "connect":  # it may wait for a server, which must not hold up other questions
            try:
                _thread.start_new_thread(_settle, (question, connections.connect))
            except RuntimeError:
                question.answer(errno.EAGAIN)
        elif question.call == "listen":
            _settle(question, connections.listen)
        elif question.call in FILE_CALLS:
            _settle(question, lambda asked: change_file(asked, writable))
        else:
            _settle(question, _judge_target)


def _settle(question: Question, decide: Callable[[Question], int]) -> None:
    try:
        verdict = decide(question)
    except OSError as error:
        verdict = error.errno or errno.EPERM
    except Exception:  # arguments that make no sense: refuse the call, and live to answer the next
        verdict = errno.EINVAL
    question.answer(verdict)


def _judge_target(question: Question) -> int:
    """A call that names a process may name only one of the sandbox. Its arguments are numbers, and cannot change."""
    if question.call == "setpgid":
        return errno.EPERM if question.number(1) == os.getpid() else GO_AHEAD
    target = question.number(2 if question.call == "fcntl" else 0)
    if target == 0:
        return GO_AHEAD
    if target < 0:
        groups = (stat_fields(pid)[2:3] for pid in descendants(os.getpid()))
        return GO_AHEAD if [b"%d" % -target] in groups and -target != os.getpid() else errno.ESRCH
    while fields := stat_fields(target):
        target = int(fields[1])
        if target == os.getpid():
            return GO_AHEAD
    return errno.ESRCH if target else errno.EPERM


def _kill_descendants() -> None:
    """Only children are killed, whose ids cannot be reused before they are reaped here. Their orphans are next."""
    while True:
        found = children(os.getpid())
        for pid in found:
            try:
                group = os.getpgid(pid)
                os.kill(pid, _SIGKILL)
                if group != os.getpgrp():
                    os.killpg(group, _SIGKILL)  # all at once, which a chain of forks cannot outrun
            except OSError:
                pass
        try:
            os.waitpid(-1, 0 if found else os.WNOHANG)
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            return
