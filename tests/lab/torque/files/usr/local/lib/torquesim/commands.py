"""The commands that each daemon answers."""

from .job_commands import qalter, qdel, qhold, qrerun, qrls, qrun, qsig
from .maui_commands import checkjob, checknode, releasehold, schedctl, showconfig, showq
from .pbsnodes import pbsnodes
from .qmgr import qmgr
from .qstat import qstat
from .qsub import qsub
from .reservations import diagnose, releaseres, setres, showres

COMMANDS = {
    command.__name__: command
    for command in (pbsnodes, qalter, qdel, qhold, qmgr, qrerun, qrls, qrun, qsig, qstat, qsub, checkjob, checknode,
                    diagnose, releasehold, releaseres, schedctl, setres, showconfig, showq, showres)
}
