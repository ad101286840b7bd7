"""A command under way: its dashboard, its approvals, and cancelling it."""

from textual import work
from textual.app import ComposeResult

from evalgate.cli.tui.dashboard import Dashboard
from evalgate.cli.tui.frame import Frame
from evalgate.cli.tui.messages import Approval, Ending, failure
from evalgate.cli.tui.page import plain
from evalgate.cli.tui.process import CommandProcess
from evalgate.cli.tui.question import QuestionScreen
from evalgate.cli.tui.result import ResultScreen

REFUSE, APPROVE, CANCEL = APPROVAL_ANSWERS = ("Refuse", "Approve", "Cancel the run")
GO_ON = "Keep going"


class Running(Frame[None]):
    """The screen that starts a command and follows it to its end."""

    def __init__(self, heading: str, line: str, arguments: list[str]) -> None:
        super().__init__(heading)
        self.command_line = line
        self.process = CommandProcess(arguments)
        self._ending: Ending | None = None
        self._asking = False

    def body(self) -> ComposeResult:
        self._dashboard = Dashboard(self.say)
        yield self._dashboard

    def on_mount(self) -> None:
        copy, _, leave = self.usual_keys()
        self.show_keys([("Esc", self.say("cancel")), copy, leave])
        self.set_interval(0.1, self._update)
        self._update()
        self._wait()

    async def on_unmount(self) -> None:
        """Stop the command if it has not ended."""
        if not self._ending:
            await self.process.stop()

    @work
    async def _wait(self) -> None:
        ending = await self.process.ending()
        if self.process.cancelled and (not ending or ending.is_error):
            ending = failure(self.say("Cancelled, so there is no verdict."))
        died = self.say("The command ended with code {} and no report, so there is no verdict.")
        self._ending = ending or failure(died.format(self.process.exit_code))
        self._update()

    def _update(self) -> None:
        process = self.process
        if not self.is_active or self._asking:
            return
        if self._ending:
            said = [*process.progress.notes, *process.printed.copy()]
            self.app.switch_screen(
                ResultScreen(self.heading, self.command_line, self._ending, said)
            )
        elif process.approval and not process.cancelled:
            self._asking = True
            self._approve(process.approval)
        else:
            state = self.say("Cancelling") if process.cancelled else self.say("Running")
            self._dashboard.show(process.progress, process.printed.copy(), state)

    @work
    async def _approve(self, approval: Approval) -> None:
        question = self.say('Approve step "{}"?').format(approval.step)
        asked = QuestionScreen(
            self.heading, lambda _: [plain(approval.text)], question, APPROVAL_ANSWERS
        )
        answer = await self.app.push_screen_wait(asked)
        if answer == CANCEL:
            self.run_worker(self.process.stop())
        else:
            self.process.answer(answer == APPROVE)
        self._asking = False

    async def may_stop(self) -> bool:
        """A run that makes calls is not given up for one stray key."""
        if self._ending or self.process.cancelled or not self.process.progress.planned:
            return True
        kept = plain(self.say("The trials that have finished stay in the trace."))
        asked = QuestionScreen(self.heading, lambda _: [kept], self.say("Stop?"), (GO_ON, CANCEL))
        return await self.app.push_screen_wait(asked) == CANCEL

    @work
    async def action_back(self) -> None:  # type: ignore[override]
        """Cancel the command, after asking."""
        if await self.may_stop() and not (self._ending or self.process.cancelled):
            await self.process.stop()
