"""A made-up team and tasks for it, model-labelled. A task that needs several agents is complex.

Each row is the task and the agents that it needs.
"""

AGENTS = {
    "weather": "Reports the weather and forecast for a city: temperature, rain and wind. 查询城市的天气预报。",
    "orders": "Looks up customer orders, tracks parcels and deliveries, and cancels orders. 查询订单和物流，取消订单。",
    "billing": "Handles invoices, payments, charges and refunds. 处理发票、付款和退款。",
    "calendar": "Schedules, moves and cancels meetings, and finds free time in the calendar. 安排会议和日程。",
    "mail": "Writes and sends emails and messages. 撰写并发送邮件。",
    "travel": "Searches and books flights, trains and hotels. 预订机票、火车票和酒店。",
    "translator": "Translates text between languages such as French, German and Chinese. 翻译文本。",
    "analyst": "Analyses sales and revenue data, and makes charts and reports. 分析销售数据，生成图表和报告。",
    "people": "Answers questions on leave, holidays, salary and benefits for employees. 员工请假、工资和福利。",
    "support": "Fixes IT problems: passwords, VPN, laptops, accounts and printers. 处理密码、电脑和网络故障。",
}
_ROWS = """
What's the weather like in Lisbon? | weather
Will it rain tomorrow in Leeds? | weather
Temperature and wind for Oslo, please. | weather
Do I need a coat today? | weather
Compare the weather in Rome and Madrid. | weather
Where is my parcel? | orders
Cancel order 5521. | orders
Hi, I ordered a lamp last week and it has not arrived. Can you check? | orders
Track deliveries 881 and 882. | orders
Send me a copy of invoice 300. | billing
I was charged twice, and I want a refund. | billing
Has the payment from Acme come in? | billing
How much do I owe? | billing
Move my 3pm meeting to Friday. | calendar
Find a free hour for Ann and Bob next week. | calendar
What is on my schedule today? | calendar
Cancel tomorrow's stand-up meeting. | calendar
Email the team that the office is closed. | mail
Write a short, friendly message thanking Dana. | mail
Draft an email to the landlord about the heating. | mail
Book a flight to Berlin on 4 May. | travel
Find a quiet hotel with breakfast and parking in Lyon. | travel
Which trains go from Paris to Geneva? | travel
I need to get to Dublin on Monday. | travel
Translate "good morning" into German. | translator
How do you say thank you in French? | translator
Translate this: First open the lid, then press start. | translator
Chart last quarter's revenue. | analyst
Which region had the best sales in March? | analyst
Make a report on sales and revenue by product. | analyst
How many days of leave do I have left? | people
When is the next public holiday? | people
What benefits do new employees get? | people
When do we get paid? | people
Reset my password. | support
My laptop will not connect to the VPN. I restarted it, and it still fails. | support
The printer on floor 2 is jammed. | support
I am locked out of my account. | support
北京今天天气怎么样？ | weather
明天上海会下雨吗 | weather
我的订单到哪了 | orders
帮我开一张发票 | billing
把周五的会议改到下周一 | calendar
给王经理发一封邮件 | mail
订一张去深圳的机票 | travel
把这句话翻译成英文 | translator
我还有几天年假可以请假 | people
电脑连不上网络，重启了也不行 | support
Check the weather in Vienna and book a hotel there. | weather travel
Book a flight to Rome, then put the trip in my calendar. | travel calendar
Cancel order 77 and refund the payment. | orders billing
Chart this month's sales and email the chart to Priya. | analyst mail
Translate the sales report into German and send it by email to Jonas. | analyst translator mail
If it rains on Friday, move the team meeting to Monday. | weather calendar
Find out where parcel 9 is; also, send me its invoice. | orders billing
Check my remaining leave, book a train to Nice and block those days in my calendar. | people travel calendar
Reset Tom's password and email him about it. | support mail
1. Get the forecast for Porto. 2. Find a hotel. 3. Email me the options. | weather travel mail
Email the customer the tracking status of order 412. | orders mail
Schedule a meeting for the day my flight lands. | travel calendar
Refund every order that was delivered late. | orders billing
Plan my business trip to Tokyo next month. | travel calendar weather
Onboard the new hire who starts on Monday. | people support calendar
Analyse revenue by region, and based on that schedule a meeting with the weakest team. | analyst calendar
What is the forecast for Munich? And when is my next meeting? | weather calendar
Send the French client a translation of invoice 18. | billing translator mail
Compare this year's refunds with sales and write a report. | billing analyst
My laptop broke, so cancel today's meetings and tell IT. | support calendar
查一下杭州的天气，然后订一家酒店 | weather travel
取消订单并办理退款 | orders billing
先分析上个月的销售数据，再把报告用邮件发给老板 | analyst mail
如果明天下雨，就把会议改到后天 | weather calendar
帮我请假三天，顺便订去成都的火车票 | people travel
把发票翻译成英文发邮件给客户 | billing translator mail
"""
TASKS = [(task, needs.split()) for task, needs in (row.split(" | ") for row in _ROWS.strip().splitlines())]
