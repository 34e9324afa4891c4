"""The launcher under Landlock: it confines the command, stays outside to answer its filter, and kills what is left."""

from __future__ import annotations

import _socket
import _thread
import errno
import os
import stat
import struct
import sys

from . import kernel
from .launcher import KILLED, become_command, fail, take_orders, wait_for
from .question import FILE_CALLS, GO_AHEAD, Connections, Question, change_file, share_memory

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn

_SIGKILL = 9


def main(line_descriptor: int, orders_descriptor: int) -> NoReturn:
    line, orders = take_orders(line_descriptor, orders_descriptor)
    settings = orders["landlock"]
    drop_capabilities()  # here too, since it acts for the command
    kernel.prctl(kernel.PR_SET_CHILD_SUBREAPER, 1)
    near, far = _socket.socketpair()
    command = os.fork()
    if not command:
        try:
            kernel.prctl(kernel.PR_SET_PDEATHSIG, _SIGKILL)
            restrict_files(settings["abi"], settings["grants"], settings["sockets_in"])
            listener = kernel.load_filter(orders["seccomp_call"], orders["filter"], _WITH_LISTENER)
            far.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, listener.to_bytes(4, sys.byteorder))])
            os.close(listener)
        except OSError as error:
            fail(f"Landlock could not confine the command: {error.strerror}", 126)
        become_command(line, orders)
    try:
        far.close()
        for _, _, number in near.recvmsg(1, 64)[1]:
            _thread.start_new_thread(_answer_questions, (int.from_bytes(number, sys.byteorder), settings))
        code = wait_for(command, line, orders)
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
    segments = set[int]()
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
        elif question.call.startswith("shm"):
            _settle(question, lambda asked: share_memory(asked, segments))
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
        groups = (kernel.stat_fields(pid)[2:3] for pid in kernel.descendants(os.getpid()))
        return GO_AHEAD if [b"%d" % -target] in groups and -target != os.getpid() else errno.ESRCH
    while fields := kernel.stat_fields(target):
        target = int(fields[1])
        if target == os.getpid():
            return GO_AHEAD
    return errno.ESRCH if target else errno.EPERM


def _kill_descendants() -> None:
    """Only children are killed, whose ids cannot be reused before they are reaped here. Their orphans are next."""
    while True:
        found = kernel.children(os.getpid())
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


_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 2, 4, 8
_MAKE_DEVICE = 1 << 6 | 1 << 11
_TRUNCATE, _IOCTL_DEVICE, _RESOLVE_UNIX = 1 << 14, 1 << 15, 1 << 16
_FOR_FILES = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _IOCTL_DEVICE | _RESOLVE_UNIX
_RIGHTS = {
    "list": _READ_DIR,
    "read": _EXECUTE | _READ_FILE | _READ_DIR,
    "device": _READ_FILE | _WRITE_FILE | _READ_DIR | _TRUNCATE | _IOCTL_DEVICE,
    "write": ~(_MAKE_DEVICE | _RESOLVE_UNIX),
}
_SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS = 3
_WITH_LISTENER = 1 << 3 | 1 << 5  # NEW_LISTENER and WAIT_KILLABLE_RECV: loading gives the descriptor for questions


def drop_capabilities() -> None:
    """With no new privileges, root does not get them back by running a program."""
    kernel.prctl(kernel.PR_SET_NO_NEW_PRIVS, 1)
    kernel.call("capset", struct.pack("Ii", 0x20080522, 0), bytes(24))


def restrict_files(abi: int, grants: list[tuple[str, str]], sockets_in: list[str]) -> None:
    handled = (1 << (13 + (abi >= 2) + (abi >= 3) + (abi >= 5) + (abi >= 9))) - 1
    attributes = struct.pack("QQQ", handled, 0, _SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS if abi >= 6 else 0)
    ruleset = kernel.call("syscall", _CREATE_RULESET, attributes, len(attributes), 0)
    for path, access in grants:
        try:
            place = os.open(path, os.O_PATH)
        except OSError:
            continue  # gone since it was listed, and so not allowed
        rights = _RIGHTS[access] | (_RESOLVE_UNIX if access != "list" and path in sockets_in else 0)
        rights &= handled if stat.S_ISDIR(os.fstat(place).st_mode) else handled & _FOR_FILES
        kernel.call("syscall", _ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, place), 0)
        os.close(place)
    kernel.call("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def trial(seccomp_number: int) -> None:
    """Try every part on this process. Prints Landlock's version, and whether a child's socket can be borrowed."""
    step = "asking for its version"
    try:
        abi = kernel.call("syscall", _CREATE_RULESET, None, 0, 1)
        step = "dropping capabilities"
        drop_capabilities()
        held, holder = os.pipe()
        if not (child := os.fork()):
            os.close(holder)
            os._exit(len(os.read(held, 1)))
        step = "reading a child's memory"
        os.close(os.open(f"/proc/{child}/mem", os.O_RDONLY))
        try:
            borrows = kernel.borrow(child, held) >= 0
        except OSError:
            borrows = False
        os.close(holder)  # which ends the child, as this process's exit would
        os.waitpid(child, 0)
        step = "restricting files"
        restrict_files(abi, [], [])
        step = "loading a seccomp filter with a listener"
        kernel.load_filter(seccomp_number, struct.pack("HBBI", 6, 0, 0, 0x7FFF0000), _WITH_LISTENER)
    except OSError as error:
        sys.exit(f"{step}: {error.strerror}")
    print(abi, int(borrows))
