"""What the demo's agent says and finds. It works for a town library that does not exist."""

from dataclasses import dataclass
from typing import Literal

Language = Literal["nl", "en"]
Scenario = Literal["answer", "no_hits", "provider_error", "agent_dies", "action"]


@dataclass(frozen=True)
class Source:
    id: str
    title: str
    url: str
    snippet: str
    score: float


@dataclass(frozen=True)
class Script:
    instructions: str
    questions: dict[Scenario, str]
    query: str
    sources: tuple[Source, ...]
    reasoning: str
    tool_label: str
    answer: str
    no_answer: str
    cut_short: str
    provider_error: str
    offer: str
    email_label: str
    email: dict[str, str]
    complaint: str


OPENING_HOURS = {"branch": "centrum", "saturday": "10:00-17:00", "sunday": None}

SCRIPTS: dict[Language, Script] = {
    "en": Script(
        instructions="You answer questions for the town library. Use only the sources given.",
        questions={
            "answer": "Can I renew my books, and are you open on Saturday?",
            "no_hits": "Do you lend out telescopes?",
            "provider_error": "How often can I renew a book?",
            "agent_dies": "What if I return a book late?",
            "action": "Ask the desk to renew my books.",
        },
        query="renewing a loan, late fees",
        sources=(
            Source(
                "loans-3",
                "Renewing a loan",
                "https://library.example/loans#renew",
                "A loan can be renewed twice, for three weeks each time, unless it is reserved.",
                0.91,
            ),
            Source(
                "fees-1",
                "Late fees",
                "https://library.example/fees",
                "After the due date the fee is €0.20 a day for each item.",
                0.78,
            ),
        ),
        reasoning="The sources cover renewing. They say nothing of Saturday, so I will look it up.",
        tool_label="Looking up the opening hours",
        answer=(
            "Yes, you can **renew a loan twice**, for three weeks each time [1].\n\n"
            "- A book that someone has reserved cannot be renewed.\n"
            "- After the due date you pay €0.20 a day for each item [2].\n\n"
            "On Saturday we are open from **10:00 to 17:00**. 📚"
        ),
        no_answer="I found nothing about that in the library's pages. The desk can tell you more.",
        cut_short="Let me explain how that works. A loan runs for three weeks, and after that ",
        provider_error="The provider is overloaded.",
        offer="I have written an e-mail to the desk. It is sent **only if you confirm** it.",
        email_label="Send this e-mail to the desk",
        email={
            "to": "desk@library.example",
            "subject": "Renewing my loans",
            "body": "Please renew all my loans by three weeks.",
        },
        complaint="This does not answer my question.",
    ),
    "nl": Script(
        instructions="Je beantwoordt vragen voor de stadsbibliotheek. Gebruik alleen de bronnen.",
        questions={
            "answer": "Kan ik mijn boeken verlengen, en zijn jullie op zaterdag open?",
            "no_hits": "Lenen jullie ook telescopen uit?",
            "provider_error": "Hoe vaak kan ik een boek verlengen?",
            "agent_dies": "Wat als ik een boek te laat inlever?",
            "action": "Vraag de balie om mijn boeken te verlengen.",
        },
        query="uitlening verlengen, telaatgeld",
        sources=(
            Source(
                "lenen-3",
                "Verlengen",
                "https://library.example/nl/lenen#verlengen",
                "Je kunt twee keer met drie weken verlengen, tenzij het boek gereserveerd is.",
                0.91,
            ),
            Source(
                "tarieven-1",
                "Telaatgeld",
                "https://library.example/nl/tarieven",
                "Na de inleverdatum betaal je € 0,20 per dag per titel.",
                0.78,
            ),
        ),
        reasoning="De bronnen gaan over verlengen. Zaterdag staat er niet in, dus dat zoek ik op.",
        tool_label="Openingstijden opzoeken",
        answer=(
            "Ja, je kunt **twee keer verlengen**, telkens met drie weken [1].\n\n"
            "- Een boek dat iemand heeft gereserveerd, kun je niet verlengen.\n"
            "- Na de inleverdatum betaal je € 0,20 per dag per titel [2].\n\n"
            "Op zaterdag zijn we open van **10.00 tot 17.00 uur**. 📚"
        ),
        no_answer="Daarover vond ik niets op de site van de bibliotheek. De balie weet meer.",
        cut_short="Ik leg uit hoe dat werkt. Je leent een boek voor drie weken, en daarna ",
        provider_error="De aanbieder is overbelast.",
        offer="Ik heb een e-mail aan de balie opgesteld. Die gaat **pas weg als jij bevestigt**.",
        email_label="Deze e-mail naar de balie sturen",
        email={
            "to": "balie@library.example",
            "subject": "Mijn boeken verlengen",
            "body": "Willen jullie al mijn boeken met drie weken verlengen?",
        },
        complaint="Dit is geen antwoord op mijn vraag.",
    ),
}
