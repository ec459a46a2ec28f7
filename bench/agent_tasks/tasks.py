"""Forty small tasks and their tools. The shop is invented, so only a call can tell its facts."""

import re
from typing import NamedTuple

TEMPERATURES = {"Oslo": 17, "Lima": 23, "Cairo": 41, "Perth": 36, "Quito": 13, "Hanoi": 29}
PRICES = {"kettle": 34, "lamp": 58, "chair": 76, "blanket": 47, "mirror": 92, "clock": 19}
BUYERS = {101: "Maria", 102: "Kenji", 103: "Fatima", 104: "Pavel", 105: "Grace"}
CITIES = {"Maria": "Hanoi", "Kenji": "Quito", "Fatima": "Perth", "Pavel": "Lima", "Grace": "Cairo"}


def get_weather(city: str) -> str:
    """Get the current temperature in a city.

    Args:
        city: The name of the city.
    """
    degrees = TEMPERATURES.get(city.partition(",")[0].strip().title())
    return "Unknown city." if degrees is None else f"{degrees} degrees Celsius"


def get_price(product: str) -> str:
    """Get the price of a product in the shop.

    Args:
        product: The name of the product.
    """
    price = PRICES.get(product.strip().lower())
    return "Unknown product." if price is None else f"{price} dollars"


def get_buyer(order: int) -> str:
    """Get the name of the customer who placed an order.

    Args:
        order: The number of the order.
    """
    return BUYERS.get(order, "Unknown order.")


def get_home_city(customer: str) -> str:
    """Get the city in which a customer lives.

    Args:
        customer: The name of the customer.
    """
    return CITIES.get(customer.strip().title(), "Unknown customer.")


TOOLS = (get_weather, get_price, get_buyer, get_home_city)


class Task(NamedTuple):
    name: str
    kind: str
    question: str
    answers: tuple[str, ...]

    def is_answered_by(self, reply: str) -> bool:
        """Each answer must be there as a whole word or number."""
        return all(
            re.search(rf"(?<!\w)(?<!\d[.,]){answer}(?!\w|[.,]\d*[1-9])", reply, re.IGNORECASE)
            for answer in self.answers
        )


# A question, and then all that its answer must hold.
QUESTIONS: dict[str, list[tuple[str, ...]]] = {
    "none": [
        ("Who wrote Hamlet?", "Shakespeare"),
        ("What is the capital of Japan?", "Tokyo"),
        ("What is 12 plus 30?", "42"),
        ("Which planet is closest to the Sun?", "Mercury"),
        ("What is the opposite of tall?", "short"),
        ("How do you say 'thank you' in Spanish?", "gracias"),
        ("Which day comes after Monday?", "Tuesday"),
        ("What is the plural of mouse?", "mice"),
        ("In which country is Cairo?", "Egypt"),
        ("What is the chemical symbol for gold?", "Au"),
    ],
    "one": [
        ("What is the weather in Oslo?", "17"),
        ("How warm is it in Cairo right now?", "41"),
        ("Tell me the current temperature in Quito.", "13"),
        ("How much does the kettle cost?", "34"),
        ("I would like a mirror from the shop. What is its price?", "92"),
        ("Look up the price of the blanket.", "47"),
        ("Who placed order 103?", "Fatima"),
        ("Give me the name of the customer behind order 105.", "Grace"),
        ("In which city does our customer Kenji live?", "Quito"),
        ("Where does the customer Pavel live?", "Lima"),
    ],
    "parallel": [
        ("What is the weather in Lima and in Perth?", "23", "36"),
        ("Give me the temperatures in Oslo and Hanoi.", "17", "29"),
        ("How warm is it in Cairo, and how warm in Quito?", "41", "13"),
        ("What do the lamp and the chair cost?", "58", "76"),
        ("Tell me the price of the clock and the price of the mirror.", "19", "92"),
        ("Who placed orders 101 and 102?", "Maria", "Kenji"),
        ("In which cities do the customers Grace and Fatima live?", "Cairo", "Perth"),
        ("What is the weather in Perth, and how much is the blanket?", "36", "47"),
        ("Who placed order 104, and what does the kettle cost?", "Pavel", "34"),
        ("Where does the customer Maria live, and what is the price of the lamp?", "Hanoi", "58"),
    ],
    "sequence": [
        ("In which city does the customer who placed order 101 live?", "Hanoi"),
        ("Find out who placed order 102, and then where that customer lives.", "Quito"),
        ("Order 103 goes to its buyer's home. Which city is that?", "Perth"),
        ("First get the buyer of order 104. Then tell me their home city.", "Lima"),
        ("What is the home city of the buyer of order 105?", "Cairo"),
        ("What is the weather where the customer Maria lives?", "29"),
        ("Find the home city of the customer Kenji, and then the temperature there.", "13"),
        ("How warm is it in the home city of the customer Fatima?", "36"),
        ("First look up where the customer Pavel lives. Then get the weather there.", "23"),
        ("Tell me the temperature in the city in which the customer Grace lives.", "41"),
    ],
}
TASKS = [
    Task(f"{kind}-{number}", kind, row[0], row[1:])
    for kind, rows in QUESTIONS.items()
    for number, row in enumerate(rows, start=1)
]
