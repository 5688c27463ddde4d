"""What the usual names and labels of forms mean, in the languages that forms are usually written in."""

import re
from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple

from driftmend.repairs.contract.finding.words import spaced, telling, unaccented

BARE_NAME = "name"

# In order: a phrase that one meaning takes is not offered to the next, so "email address" is no address.
_PHRASES = {
    "captcha": r"\w*captcha\w*|(security|verification) (code|question|answer)|anti ?spam",
    "email": r"(adresse|direccion de|endereco de|indirizzo|adres|адрес) (e ?mail|correo|mel)( electronico)?"
    r"|\w*e ?mail(ova|ovy)?( ?(address|addr|adresse?|adres|adresa|id|адрес))?|mail ?(address|adresse|id)"
    r"|(?<!by )mail|correo( electronico)?|courriel|e ?post\w*|sahkoposti\w*|(электронная |эл )?почта|ایمیل"
    r"|メール\w*|邮箱|이메일",
    "username": r"user ?name|login( ?(name|id))?|nick ?(name)?|(screen|display|account) ?name|pseudo"
    r"|benutzer ?name|(nombre de |nome de )?usuario|nom d utilisateur|identifiant|nome utente"
    r"|brugernavn|anvandarnamn|gebruikersnaam|логин|имя пользователя|nazwa uzytkownika|نام کاربری|用户名",
    "full name": r"full ?name|real ?name|(first|given)( name)? (and )?(last|family) name|name (and )?surname"
    r"|nombre (y apellidos?|completo)|nome (e )?cognome|nome completo|nom (et )?prenom|prenom (et )?nom"
    r"|nom complet|vor und nachname|imie i nazwisko|jmeno a prijmeni|meno a priezvisko|fio|фио"
    r"|фамилия имя( отчество)?|ad soyad|姓名",
    "first name": r"\w*first ?name|name first|f ?name|given ?name|forename|vorname|prenom|voornaam|imie"
    r"|for?rnamn|fornavn|etunimi|keresztnev|first$",
    "last name": r"\w*last ?name|name last|l ?name|sur ?name|family ?name|nachname|familienname|cognome"
    r"|nom de famille|apell?idos?|sobrenome|achternaam|nazwisko|prijmeni|priezvisko|efternamn"
    r"|e[ft]ternavn|sukunimi|vezeteknev|soyadi?|фамилия|last$",
    "middle name": r"middle ?(name|initial)?|отчество",
    "fax": r"(tele)?fax( ?(number|no|nr))?|факс",
    "phone": r"((numero|номер)( de| di| вашего)? )?(\w*phone|tele?fo+n\w*|tel|mobile?|cell|cellulare|celular"
    r"|handy|movil|\w*puhelin\w*|телефон\w*)( ?(number|num|no|nr))?|(phone|tel|mobile)(number|no|nr)"
    r"|contact (number|no)|电话|電話\w*",
    "website": r"web ?(site|page|address)?( url)?|home ?page|ur[li]|site (web|internet)|sitio web|webseite"
    r"|sito( web)?|www|саит",
    "company": r"(name of (your )?)?(company|organi[sz]ation|business(?= ?name)|institution|employer)"
    r"( ?name)?|org|firma|firmenname|unternehmen|empresa|azienda|societe|entreprise|raison sociale"
    r"|nazwa firmy|ragione sociale|bedrijf\w*|компания|организация",
    "postal code": r"(zip )?post(al)? ?code|zip( ?code)?|postal|plz|postleitzahl|code postal|codigo postal"
    r"|cep|cap|psc|kod pocztowy|postnummer|(почтовыи )?индекс",
    "country": r"country( ?(name|of residence))?|land|pays|pais|paese|nazione|kraj|страна",
    "city": r"city( ?name)?|town|(wohn)?ort|stadt|ville|ciudad|cidade|citta|miasto|miejscowosc|mesto"
    r"|(woon)?plaats|poblacion|localidad|город",
    "state": r"state( province)?|provinc(e|ia)|county|bundesland|estado|wojewodztwo|область",
    "address": r"street( ?address)?|address|addr|adresse?|adresa|anschrift|strasse|direccion|endereco"
    r"|indirizzo|ulica|адрес",
    "birth date": r"date ?of ?birth|birth ?(date|day)?|dob|bday|geburts(tag|datum)|(date de )?naissance"
    r"|(fecha (de )?)?nacimiento|(data di )?nascita|(data de )?nascimento|data urodzenia|дата рождения",
    "age": r"age|alter|edad|возраст",
    "gender": r"gender|sex[eo]?|geschlecht|genero|sesso|plec|пол|anrede|civilite",
    "quantity": r"(products? |item )?(quantity|qty)|menge|anzahl|quantite|cantidad|quantidade"
    r"|quantita|ilosc|aantal|mnozstv[io]|количество",
    "subject": r"subject|subj|topic|betreff|sujet|objet|asunto|assunto|oggetto|onderwerp|temat|emne|predmet"
    r"|тема",
    "message": r"message|msg|comments?|feedback|[ei]nquiry|nachricht|mitteilung|kommentar|commentaires?"
    r"|how (can|may) we help( you)?"
    r"|mensaje|comentarios?|mensagem|messaggio|commento|bericht|wiadomosc|tresc|zprava|sprava|meddelelse"
    r"|meddelande|besked|viesti|сообщени[ея]|комментарии",
    "job title": r"job ?title|occupation|profession|должность",
    "terms": r"terms?( (and )?conditions?| of (use|service))?|tos|agb|cgu|conditions|condiciones|termini"
    r"|regulamin\w*|(i )?agree(ment)?|j accepte|acepto|accetto",
    "newsletter": r"news ?letters?|subscri(be|bed|ption)|opt ?in|mailing list",
    BARE_NAME: r"(your|contact)?name|nom|nombre|nome|naam|navn|namn|nimi|jmeno|meno|имя|author|お名前",
}
_PATTERNS = {name: re.compile(rf"\b(?:{unaccented(each)})\b") for name, each in _PHRASES.items()}
# Words that mean this often, but not often enough to go by alone.
_HINTS = {
    "title": "subject",
    "site": "website",
    **dict.fromkeys(("text", "body", "content", "question", "request"), "message"),
}
_BOILERPLATE = re.compile(r"this (field|question) is (required|mandatory)")

_TOKENS = {
    "email": "email",
    "username": "username",
    "full name": "name",
    "first name": "given-name",
    "last name": "family-name",
    "middle name": "additional-name",
    "phone": "tel tel-national",
    "website": "url",
    "company": "organization",
    "job title": "organization-title",
    "postal code": "postal-code",
    "country": "country country-name",
    "city": "address-level2",
    "state": "address-level1",
    "address": "street-address address-line1",
    "birth date": "bday",
    "gender": "sex",
}
AUTOCOMPLETE = {token: meaning for meaning, tokens in _TOKENS.items() for token in tokens.split()}
CONSENTS = ("terms", "newsletter")


class Reading(NamedTuple):
    meanings: tuple[str, ...]
    """In the order of the text. In a name the last one counts: `company_phone` is a phone."""
    before: int
    """How many words of unknown meaning stand before the last meaning."""
    after: int


@lru_cache(maxsize=8192)
def read(text: str) -> Reading:
    words = _BOILERPLATE.sub("", spaced(text))
    found = []
    for meaning, pattern in _PATTERNS.items():
        for match in list(pattern.finditer(words)):
            found.append((match.start(), meaning))
            words = words[: match.start()] + " " * len(match[0]) + words[match.end() :]
    if not found:
        return Reading((), 0, 0)
    found.sort()
    last = found[-1][0]
    before = [word for word in telling(words[:last]) if len(word) > 2]
    meanings = tuple(dict.fromkeys(meaning for _, meaning in reversed(found)))[::-1]
    return Reading(meanings, len(before), len(telling(words[last:])))


def hinted(text: str) -> str | None:
    words = telling(spaced(text))
    return _HINTS.get(words[-1]) if words else None


def among(meaning: str, neighbours: Collection[str]) -> str:
    """A bare "name" is whichever part of a name its neighbours leave."""
    if meaning != BARE_NAME:
        return meaning
    first, last = "first name" in neighbours, "last name" in neighbours
    if first and last:
        return BARE_NAME
    return "last name" if first else "first name" if last else "full name"
