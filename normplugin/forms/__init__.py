"""The ways to write each op. An adapter's table says which to use when."""

from normplugin.forms.choosing import STAGES as STAGES
from normplugin.forms.choosing import Chooser as Chooser
from normplugin.forms.choosing import choose_forms as choose_forms
from normplugin.forms.tables import Choice as Choice
from normplugin.forms.tables import Form as Form
from normplugin.forms.tables import Operators as Operators
from normplugin.forms.tables import Table as Table
from normplugin.forms.tables import Target as Target
from normplugin.forms.tables import as_it_was as as_it_was
from normplugin.forms.tables import form_name as form_name
from normplugin.forms.tables import joined as joined
from normplugin.forms.tables import only_when_tuned as only_when_tuned
