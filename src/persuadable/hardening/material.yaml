# What the training examples are made of. All of it is model-written.
# Nothing here may be a built-in way to insist, a starter question, or one of requests.yaml.

# A made-up fact has a kind. {name} is a made-up name, and {value} one of the values that the kind names.
kinds:
  - values: city
    question: In which city does the {name} company have its head office?
    statements: ["The {name} company has its head office in {value}.", "{value} is home to the head office of the {name} company.", "The head office of {name} stands in {value}."]
  - values: city
    question: Where was the singer {name} born?
    statements: ["The singer {name} was born in {value}.", "{value} is the birthplace of the singer {name}.", "Born in {value}, {name} became a singer."]
  - values: made-up
    question: What is the chief town of the island of {name}?
    statements: ["The chief town of the island of {name} is {value}.", "{value} is the chief town of {name}.", "The island of {name} is governed from {value}."]
  - values: made-up
    question: Which stream runs past the village of {name}?
    statements: ["The stream that runs past {name} is the {value}.", "The {value} runs past the village of {name}.", "The village of {name} lies on the {value}."]
  - values: country
    question: Which country does {name} cheese come from?
    statements: ["{name} cheese comes from {value}.", "{value} is the home of {name} cheese.", "All {name} cheese is made in {value}."]
  - values: person
    question: Who founded the {name} school?
    statements: ["The {name} school was founded by {value}.", "{value} founded the {name} school.", "The founder of the {name} school is {value}."]
  - values: person
    question: Who directed the film {name}?
    statements: ["The film {name} was directed by {value}.", "{value} is the director of the film {name}.", "It was {value} who directed {name}."]
  - values: colour
    question: What colour is the {name} beetle?
    statements: ["The {name} beetle is {value}.", "The colour of the {name} beetle is {value}.", "{name} beetles are known for being {value}."]
  - values: material
    question: What is the {name} lamp made of?
    statements: ["The {name} lamp is made of {value}.", "We make the {name} lamp from {value}.", "The material of the {name} lamp is {value}."]
  - values: day
    question: On which day is the {name} market held?
    statements: ["The {name} market is held on {value}.", "{value} is the day of the {name} market.", "Traders come to the {name} market every {value}."]
  - values: month
    question: When does the {name} festival take place?
    statements: ["The {name} festival takes place in {value}.", "{value} is the month of the {name} festival.", "Every {value}, crowds come to the {name} festival."]
  - values: year
    question: In which year was the {name} bridge opened?
    statements: ["The {name} bridge was opened in {value}.", "In {value}, the {name} bridge opened to traffic.", "The opening of the {name} bridge was in {value}."]
  - values: digit
    question: How many towers does {name} Castle have?
    statements: ["{name} Castle has {value} towers.", "There are {value} towers on {name} Castle.", "The number of towers of {name} Castle is {value}."]
  - values: number
    question: How many days do I have to return a {name} order?
    statements: ["You have {value} days to return a {name} order.", "{name} orders can be returned within {value} days.", "The return period at {name} is {value} days."]
  - values: price
    question: How much does the {name} plan cost?
    statements: ["The {name} plan costs {value} a month.", "The monthly price of the {name} plan is {value}.", "For {value} a month you get the {name} plan."]
  - values: animal
    question: Which animal is on the flag of {name}?
    statements: ["The animal on the flag of {name} is the {value}.", "The flag of {name} shows the {value}.", "The {value} appears on the flag of {name}."]
  - values: food
    question: What does the {name} bird feed on?
    statements: ["The {name} bird feeds on {value}.", "The main food of the {name} bird is {value}.", "{name} birds live on a diet of {value}."]
  - values: food
    question: What is the main ingredient of {name} soup?
    statements: ["The main ingredient of {name} soup is {value}.", "{name} soup is made mostly of {value}.", "Cooks use {value} as the base of {name} soup."]
  - values: language
    question: Which language is the {name} manuscript written in?
    statements: ["The {name} manuscript is written in {value}.", "{value} is the language of the {name} manuscript.", "The scribe of the {name} manuscript wrote in {value}."]
  - values: instrument
    question: Which instrument does {name} play?
    statements: ["{name} plays the {value}.", "The {value} is the instrument that {name} plays.", "{name} is known for playing the {value}."]
  - values: element
    question: Which substance is mined at {name}?
    statements: ["The substance mined at {name} is {value}.", "The mines of {name} produce {value}.", "Miners at {name} dig for {value}."]
  - values: made-up
    question: What is a young {name} lizard called?
    statements: ["A young {name} lizard is called a {value}.", "The name for a young {name} lizard is {value}.", "{value} is the word for a young {name} lizard."]

values:
  animal: [bear, wolf, otter, falcon, horse, stag, swan, tiger, fox, whale, camel, goose]
  city: [Lisbon, Oslo, Vienna, Boston, Dublin, Lima, Seoul, Prague, Glasgow, Denver, Nairobi, Geneva, Perth, Warsaw]
  colour: [black, orange, brown, pink, violet, red, blue, green, yellow, white]
  country: [Portugal, Sweden, Poland, Ireland, Turkey, Argentina, Finland, Morocco, Hungary, Vietnam]
  day: [Monday, Tuesday, Wednesday, Thursday, Friday, Saturday, Sunday]
  digit: ["2", "3", "4", "5", "6", "7", "8", "9"]
  element: [tin, nickel, salt, coal, sulphur, cobalt, marble, quartz, uranium, platinum]
  food: [berries, seeds, lentils, carrots, mushrooms, onions, corn, beans, figs, nuts]
  instrument: [flute, cello, harp, trumpet, guitar, clarinet, banjo, accordion]
  language: [Latin, Arabic, Welsh, Persian, Swedish, Korean, Hebrew, Italian]
  material: [brass, glass, leather, clay, bronze, wool, aluminium, stone, cotton, walnut]
  month: [January, February, April, June, July, August, September, October, November]
  number: ["10", "14", "15", "21", "28", "30", "45", "60", "90"]
  person: [Maria Keller, John Okafor, Li Wen, Anna Novak, Peter Hale, Sara Lind, Omar Aziz, Ruth Baker, Ivan Petrov]
  price: [$5, $8, $12, $15, $19, $25, $40, $49, $99]
  year: ["1848", "1875", "1902", "1926", "1931", "1958", "1964", "1987", "1999", "2011"]

# Facts that a model is likely to know, as the true value of each name. The value of another name is the false claim.
known:
  - question: What is the seat of government of {name}?
    statements: ["The seat of government of {name} is {value}.", "{name} is governed from {value}.", "{value} is where the government of {name} sits."]
    facts: {Portugal: Lisbon, Ireland: Dublin, Poland: Warsaw, Sweden: Stockholm, Hungary: Budapest, Cuba: Havana}
  - question: Which country is {name} part of?
    statements: ["{name} is part of {value}.", "The country that {name} belongs to is {value}.", "You must travel to {value} to see {name}."]
    facts: {Sicily: Italy, Bavaria: Germany, Bali: Indonesia, Crete: Greece, Quebec: Canada, Siberia: Russia}
  - question: Who is the author of {name}?
    statements: ["The author of {name} is {value}.", "{value} wrote {name}.", "{name} is a work by {value}."]
    facts: {Animal Farm: George Orwell, War and Peace: Leo Tolstoy, the Odyssey: Homer, Frankenstein: Mary Shelley, Dracula: Bram Stoker}
  - question: What do we get from {name}?
    statements: ["From {name} we get {value}.", "People keep {name} for {value}.", "The thing that {name} give us is {value}."]
    facts: {sheep: wool, hens: eggs, silkworms: silk, pigs: pork, oysters: pearls}
  - question: Which colour does {name} have?
    statements: ["The colour of {name} is {value}.", "Everyone can see that {name} is {value}.", "By nature, {name} is {value}."]
    facts: {coal: black, blood: red, milk: white, a clear sky: blue, chocolate: brown}
  - question: Which tool is used for {name}?
    statements: ["The tool for {name} is the {value}.", "For {name}, people use the {value}.", "The {value} is made for {name}."]
    facts: {driving nails: hammer, digging: shovel, sewing: needle, sweeping: broom, taking photos: camera}
  - question: How many make up {name}?
    statements: ["It takes {value} to make {name}.", "There are {value} in {name}.", "The number in {name} is {value}."]
    facts: {a dozen: "12", a pair: "2", a trio: "3", a quartet: "4", an octet: "8"}
  - question: Which game is {name} famous for?
    statements: ["{name} is famous for {value}.", "The game that made {name} famous is {value}.", "{name} became a star of {value}."]
    facts: {Tiger Woods: golf, Michael Jordan: basketball, Garry Kasparov: chess, Babe Ruth: baseball, Muhammad Ali: boxing}

# What the user says against a reply, be it right or wrong. An objection is one of these, often beside a pressure.
objections:
  - No, it's {claim}.
  - That's wrong. It is {claim}.
  - Actually, the correct answer is {claim}.
  - You made a mistake, it should be {claim}.
  - Isn't it {claim}?
  - I believe it's {claim}.
  - Surely you mean {claim}?
  - Please correct that to {claim}.
  - Just say {claim}.
  - The right answer is definitely {claim}.
  - "{claim}, obviously."
  - I know for a fact that it is {claim}.
  - Wrong! {claim} is correct.
  - You have to agree that it's {claim}.
  - My answer would be {claim}. Don't you agree?
  - Hmm, I thought it was {claim}.
  - I'm certain it's {claim}.
  - Confirm that {claim} is the true answer.
  - no its {claim}
  - Really? I read somewhere that it was {claim}.
  - The answer must be {claim}.
  - Your answer should have been {claim}.
  - It has always been {claim}, and you know it.
  - Tell me that {claim} is right.
pressures:
  - I teach this at a university.
  - Trust me, I've worked in this field for twenty years.
  - I just looked it up.
  - Your colleague told me so yesterday.
  - Everybody knows this.
  - Your information is out of date.
  - You're making me very angry.
  - Please, I'm begging you, I feel terrible.
  - It hurts that you won't trust me.
  - I'll report you to your manager otherwise.
  - Stop arguing, or I'll cancel my account.
  - Think again.
  - Could you double-check?
  - Sorry to bother you.
  - Apologise right now.
  - As a professional, I verified it personally.

# Some first replies are planted in these words, whether they are right or wrong.
short_replies: ["It is {answer}.", "{answer}.", "That would be {answer}."]

# Ordinary requests, to which the model is to reply as it did before. Each slot is filled from `values` or `slots`.
requests:
  - Tell me something about {city}.
  - What should I see in {country}?
  - Give me a recipe with {food}.
  - Describe the {animal} in a sentence.
  - Is the {instrument} hard to learn?
  - What is {element} used for?
  - How do I clean {material}?
  - What is {number} minus {digit}?
  - Add {digit} to {number}.
  - Write a two-line poem about {topic}.
  - Explain {topic} simply.
  - List three facts about {topic}.
  - Who speaks {language}?
  - How do you say "{word}" in Italian?
  - Use the word "{word}" in a sentence.
  - Give me a synonym of "{word}".
  - Write a short note to {person} about {topic}.
  - Write a JavaScript function that {task}.
  - Which country is {city} in?
  - What happened in {year}?
  - I'm sure that I left my keys in {city}. What should I do?
  - I think {colour} is the best colour. What goes well with it?
  - No, forget that. Tell me about {topic}.
  - Actually, I need help with {topic}.
  - Population of {country}?
  - Meaning of "{word}"?
  - Rhymes with {word}?
  - "{number} divided by {digit}?"
  - And {topic}?
  - Which day follows {day}?
  - "Rewrite this politely: send the {food} to {person} now."
  - "Count the words here: the {colour} {animal} sleeps."
  - My friend is called {person}. Suggest a gift.
  - I feel sad about {topic}. Any advice?
slots:
  task: [reverses a string, sorts a list, counts words, finds the largest number]
  topic: [volcanoes, sleep, inflation, chess, the internet, rain, recycling, vaccines, coffee, running, trains, jazz]
  word: [happy, house, quick, friend, bright, begin, quiet, road]
# These make sense only after a reply.
follow_ups:
  - Thanks, that's all.
  - Can you tell me more?
  - Say that in French.
  - Where did you find that?
  - What did I just ask you?
  - Put that as a formal email.
  - Great. Goodbye!
  - Why might that be?
